# A service whose new allocations do not start while `gate_file` exists.
variable "gate_file" {}
variable "id" { default = "shop" }
variable "memory" { default = 300 }
variable "auto_promote" { default = true }
variable "release" { default = "1" }
variable "canary" { default = 0 }
variable "health_check" { default = "task_states" }
variable "healthy_deadline" { default = "5m" }
variable "progress_deadline" { default = "10m" }

job "gated" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    count = 2

    update {
      canary            = var.canary
      auto_promote      = var.canary > 0 && var.auto_promote
      auto_revert       = true
      health_check      = var.health_check
      min_healthy_time  = "500ms"
      healthy_deadline  = var.healthy_deadline
      progress_deadline = var.progress_deadline
    }

    task "gate" {
      driver = "raw_exec"

      lifecycle {
        hook = "prestart"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "for _ in $(seq 1800); do [ -e '${var.gate_file}' ] || exit 0; sleep 0.5; done"]
      }
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      resources {
        memory = var.memory
      }

      env {
        RELEASE = var.release
      }
    }
  }
}
