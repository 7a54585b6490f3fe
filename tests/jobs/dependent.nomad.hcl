# A service that downloads /artifact from a server on loopback, and is healthy while its /health is.
variable "id" {}
variable "port" { type = number }

job "dependent" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    update {
      max_parallel = 0
    }

    restart {
      attempts = 100
      delay    = "2s"
    }

    network {
      port "http" {
        static = var.port
      }
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      artifact {
        source = "http://127.0.0.1:${var.port}/artifact"
      }

      service {
        name     = "web"
        provider = "nomad"
        address  = "127.0.0.1"
        port     = "http"

        check {
          name     = "alive"
          type     = "http"
          path     = "/health"
          interval = "1s"
          timeout  = "10s"

          check_restart {
            limit = 2
          }
        }
      }
    }
  }
}
