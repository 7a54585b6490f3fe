# The watchdog as a Nomad job. One copy leads; the others wait to take over. It needs Nomad 1.7
# or later, and its settings in the variable nomad/jobs/NAME: see docs/deployment.md.
#
# system.nomad.hcl is the source. service.nomad.hcl and the job that `nomad-watchdog install`
# runs are that file with other defaults.

variable "type" {
  description = "system: a copy on every client. service: `count` copies on different clients."
  default     = "system"
}

variable "count" {
  description = "For a service. With 1, Nomad's rescheduling stands in for the standby."
  default     = 2
}

variable "node_pool" {
  description = "Never \"all\" on Nomad 2.0.1, whose clients then stop syncing allocations."
  default     = "all"
}

variable "driver" {
  description = "docker, exec or raw_exec."
  default     = "docker"
}

variable "image" {
  description = "For docker. Nomad deletes an image that is not in use, so push it to a registry."
  default     = "nomad-watchdog:local"
}

variable "binary" {
  description = "For exec and raw_exec: the binary's path on every client."
  default     = "/usr/local/bin/nomad-watchdog"
}

variable "artifact" {
  description = "For exec and raw_exec, in place of `binary`: the URL of a release archive or a binary."
  default     = ""
}

variable "checksum" {
  description = "The artifact's, as sha256:HEX."
  default     = ""
}

variable "arch" {
  description = "Run only on clients with this CPU, amd64 or arm64. By default, on any."
  default     = ""
}

variable "release" {
  description = "Changing it restarts the copies, as after the binary is replaced in place."
  default     = ""
}

variable "name" {
  description = "The job's ID. Each shard is a job of its own."
  default     = "nomad-watchdog"
}

variable "port" {
  description = "Of the page and the API. With 0, each copy gets a new one, and links to it die with it."
  default     = 0
}

variable "memory" {
  description = "In MiB. Any copy may come to lead, so each reserves what a leader needs."
  default     = 256
}

locals {
  settings   = "nomad/jobs/${var.name}"
  is_service = var.type == "service"
  is_archive = regex_replace(var.artifact, "\\.(tar|tar\\.[a-z0-9]+|tgz|zip)$", "") != var.artifact

  # The socket is named because raw_exec tasks inherit the agent's NOMAD_ADDR.
  args = [
    "run",
    "--job-variable=$${NOMAD_SECRETS_DIR}/variable.json",
    "--address=unix://$${NOMAD_SECRETS_DIR}/api.sock",
    "--listen=$${NOMAD_HOST_ADDR_http}",
    "--protect-api",
  ]
}

job "nomad-watchdog" {
  id        = var.name
  name      = var.name
  type      = var.type
  node_pool = var.node_pool

  # A copy restarts for a change of its environment, and `install` reports a bad upgrade itself.
  meta {
    watchdog_unexpected_restart = "info"
  }

  group "watchdog" {
    count = local.is_service ? var.count : 1

    constraint {
      attribute = "$${attr.kernel.name}"
      operator  = "!="
      value     = "windows"
    }

    dynamic "constraint" {
      for_each = compact([var.arch])
      content {
        attribute = "$${attr.cpu.arch}"
        value     = constraint.value
      }
    }

    dynamic "constraint" {
      for_each = local.is_service ? [true] : []
      content {
        distinct_hosts = true
      }
    }

    network {
      port "http" {
        static = var.port
      }
    }

    update {
      max_parallel     = local.is_service ? 1 : 10
      min_healthy_time = "5s"
      auto_revert      = local.is_service
    }

    # Never give up, so that correcting the variable mends a copy. Never wait long either: the
    # docker driver deletes an image that has gone unused for three minutes.
    restart {
      mode     = local.is_service ? "fail" : "delay"
      attempts = 2
      interval = "30s"
      delay    = "5s"
    }

    # A service's copy tries another client.
    dynamic "reschedule" {
      for_each = local.is_service ? [true] : []
      content {
        unlimited      = true
        delay_function = "constant"
        delay          = "30s"
      }
    }

    service {
      provider = "nomad"
      name     = "nomad-watchdog"
      port     = "http"

      # Both need no token, and stay plain HTTP if the listener serves TLS.
      # This one passes while Nomad is unreachable, which a restart would not mend.
      check {
        name     = "alive"
        type     = "http"
        path     = "/healthz"
        interval = "10s"
        timeout  = "5s"

        check_restart {
          limit = 9
          grace = "30s"
        }
      }

      check {
        name     = "ready"
        type     = "http"
        path     = "/readyz"
        interval = "10s"
        timeout  = "5s"
      }
    }

    # Keep the name short: with the client's data_dir it must fit in 46 bytes, or Nomad
    # starts the task without its socket.
    task "watchdog" {
      driver = var.driver

      meta {
        release = var.release
      }

      # Time to save the ledger and release the lock.
      kill_timeout = "20s"
      # By this it knows that Nomad is stopping it, and not a machine that shuts down.
      kill_signal = "SIGINT"

      # This is exec's default. Naming it makes Nomad give the identity file to that user.
      user = var.driver == "exec" ? "nobody" : ""

      dynamic "config" {
        for_each = var.driver == "docker" ? [var.image] : []
        content {
          image           = config.value
          args            = local.args
          network_mode    = "host"
          readonly_rootfs = true
          cap_drop        = ["all"]
        }
      }

      dynamic "config" {
        for_each = var.driver == "docker" ? [] : [var.artifact == "" ? var.binary : "local/nomad-watchdog"]
        content {
          command = config.value
          args    = local.args
        }
      }

      dynamic "artifact" {
        for_each = var.artifact == "" ? [] : [var.artifact]
        content {
          source      = artifact.value
          mode        = local.is_archive ? "any" : "file"
          destination = local.is_archive ? "local/" : "local/nomad-watchdog"

          options {
            checksum = var.checksum
          }
        }
      }

      # The agent's umask can hide the file from a container's user.
      identity {
        file = true
        env  = var.driver == "docker"
      }

      # The watchdog notices a change by itself. Nomad kills for good a task that it fails to
      # signal, as one that is restarting.
      template {
        destination = "secrets/variable.json"
        change_mode = "noop"
        data        = "{{ with nomadVar \"${local.settings}\" }}{{ toJSON . }}{{ end }}"
      }

      # A line that Nomad cannot read would kill the task for good too, so it is left out here
      # and the watchdog reports it.
      template {
        destination = "secrets/watchdog.env"
        env         = true
        data        = <<-EOT
          {{- with nomadVar "${local.settings}" }}{{ range (index . "environment").Value | split "\n" }}
          {{- if trimSpace . | regexMatch `^(export +)?([A-Za-z_][\w./]*) *=((?:[^"'#[:cntrl:]]|'[^'[:cntrl:]]*'|"(?:[^"\\[:cntrl:]]|\\["\\/bfnrt])*")*)(#.*)?$` }}
          {{- trimSpace . }}
          {{ end }}{{ end }}{{ end -}}
        EOT
      }

      resources {
        cpu    = 50
        memory = var.memory
      }
    }
  }
}
