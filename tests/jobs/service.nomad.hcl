# An ordinary service, whose task exits with code 3 whenever `crash_file` appears.
variable "id" { default = "service" }
variable "count" { default = 1 }
variable "release" { default = "1" }
variable "canary" { default = 0 }
variable "health_check" { default = "task_states" }
variable "crash_file" { default = "/nonexistent" }

job "service" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    count = var.count

    update {
      canary           = var.canary
      health_check     = var.health_check
      min_healthy_time = "500ms"
    }

    migrate {
      health_check     = "task_states"
      min_healthy_time = "500ms"
    }

    restart {
      attempts = 10
      delay    = "1s"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-EOT
          for _ in $(seq 1800); do
            if [ -e "$CRASH_FILE" ] && rm "$CRASH_FILE" 2>/dev/null; then exit 3; fi
            sleep 0.5
          done
        EOT
        ]
      }

      env {
        RELEASE    = var.release
        CRASH_FILE = var.crash_file
      }
    }
  }
}
