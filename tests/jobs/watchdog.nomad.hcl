# The watchdog as a task, given no address and no token but its workload identity.
variable "binary" {}
variable "directory" {}

job "watchdog" {
  type        = "system"
  datacenters = ["dc1"]

  group "watchdog" {
    task "watchdog" {
      driver = "raw_exec"

      identity {
        file = true
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-EOT
          # Nomad starts a task without its socket if the path is too long.
          [ -S "$NOMAD_SECRETS_DIR/api.sock" ] || exit 1
          exec '${var.binary}' run --listen 127.0.0.1:0 --log-format json 2>'${var.directory}/stderr'
        EOT
        ]
      }

      env {
        XDG_STATE_HOME = var.directory
      }
    }
  }
}
