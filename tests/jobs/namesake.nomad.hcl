# Registers the watchdog's service at a port of the test's choosing, and runs nothing behind it.
variable "id" {}
variable "ports" { type = list(string) }

job "namesake" {
  id   = var.id
  name = var.id

  group "web" {
    dynamic "service" {
      for_each = var.ports
      content {
        provider = "nomad"
        name     = "nomad-watchdog"
        address  = "127.0.0.1"
        port     = service.value
      }
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sleep"
        args    = ["900"]
      }

      resources {
        memory = 32
      }
    }
  }
}
