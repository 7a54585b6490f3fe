# A service that runs `script` in a container. It has no deployments, which would add their own
# findings, and restarts for as long as a test lasts.
variable "id" {}
variable "image" { default = "box:1" }
variable "script" { default = "exec sleep 900" }

job "container" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    update {
      max_parallel = 0
    }

    reschedule {
      unlimited      = true
      delay          = "5s"
      delay_function = "constant"
    }

    restart {
      attempts = 500
      interval = "1h"
      delay    = "1s"
    }

    task "app" {
      driver       = "docker"
      kill_timeout = "1s"

      config {
        image        = var.image
        network_mode = "none"
        command      = "sh"
        args         = ["-c", var.script]
      }

      resources {
        memory = 32
      }
    }
  }
}
