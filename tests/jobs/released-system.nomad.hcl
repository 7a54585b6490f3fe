# The watchdog on every client. One copy leads; the others wait to take over.
# It needs Nomad 1.7 or later. docs/deployment.md has the commands.

variable "driver" {
  description = "docker, exec or raw_exec."
  default     = "docker"
}

variable "image" {
  description = "For docker: an image built from the Dockerfile."
  default     = "nomad-watchdog:local"
}

variable "binary" {
  description = "For exec and raw_exec: the binary's path on every client."
  default     = "/usr/local/bin/nomad-watchdog"
}

variable "name" {
  description = "The job's ID. Each shard is a job of its own."
  default     = "nomad-watchdog"
}

variable "secrets" {
  description = "Further items of the job's Nomad variable. Each becomes the file secrets/ITEM."
  type        = list(string)
  default     = []
}

variable "memory" {
  description = "In MiB. Any copy may come to lead, so each reserves what a leader needs."
  default     = 256
}

locals {
  settings = "nomad/jobs/${var.name}"

  # The socket is named because raw_exec tasks inherit the agent's NOMAD_ADDR.
  args = [
    "run",
    "--config=$${NOMAD_SECRETS_DIR}/watchdog.toml",
    "--address=unix://$${NOMAD_SECRETS_DIR}/api.sock",
    "--listen=$${NOMAD_HOST_ADDR_http}",
  ]
}

job "nomad-watchdog" {
  id        = var.name
  name      = var.name
  type      = "system"
  node_pool = "all"

  group "watchdog" {
    network {
      port "http" {}
    }

    update {
      max_parallel     = 10
      min_healthy_time = "5s"
    }

    # Nomad does not reschedule a system job, so it must never give up on the task.
    restart {
      mode     = "delay"
      attempts = 10
      interval = "5m"
      delay    = "5s"
    }

    service {
      provider = "nomad"
      name     = "nomad-watchdog"
      port     = "http"

      # Passes while Nomad is unreachable, which a restart would not mend.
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

      # Time to save the ledger and release the lock.
      kill_timeout = "20s"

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
        for_each = var.driver == "docker" ? [] : [var.binary]
        content {
          command = config.value
          args    = local.args
        }
      }

      identity {
        file = true
      }

      # Dotted keys leave the `config` item free to add to the same tables. A token is always
      # named, so that an inherited NOMAD_TOKEN is never used.
      template {
        destination   = "secrets/watchdog.toml"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        data          = <<-EOT
          {{- with nomadVar "${local.settings}" -}}
          ha.enabled = true
          api.token = { file = "{{ env "NOMAD_SECRETS_DIR" }}/api_token" }
          {{ with (index . "nomad_token").Value -}}
          nomad.token = {{ toJSON . }}
          {{- else -}}
          nomad.token_file = "{{ env "NOMAD_SECRETS_DIR" }}/nomad_token"
          {{- end }}
          {{ (index . "config").Value }}
          {{- end }}
        EOT
      }

      template {
        destination = "secrets/watchdog.env"
        env         = true
        data        = "{{ with nomadVar \"${local.settings}\" }}{{ (index . \"environment\").Value }}{{ end }}"
      }

      dynamic "template" {
        for_each = concat(["api_token"], var.secrets)
        content {
          destination   = "secrets/${template.value}"
          change_mode   = "signal"
          change_signal = "SIGHUP"
          data          = "{{ with nomadVar \"${local.settings}\" }}{{ (index . \"${template.value}\").Value }}{{ end }}"
        }
      }

      resources {
        cpu    = 50
        memory = var.memory
      }
    }
  }
}
