# A service of two on racks `a` and `b`, with as many canaries, which wait for a person.
variable "release" { default = "1" }
variable "prefer" { default = "a" }
variable "min_healthy_time" { default = "500ms" }
variable "healthy_deadline" { default = "5m" }
variable "progress_deadline" { default = "10m" }

job "shop" {
  datacenters = ["dc1"]

  constraint {
    attribute = "${meta.rack}"
    operator  = "regexp"
    value     = "a|b"
  }

  group "web" {
    count = 2

    affinity {
      attribute = "${meta.rack}"
      value     = var.prefer
      weight    = 100
    }

    update {
      canary            = 2
      max_parallel      = 2
      health_check      = "task_states"
      min_healthy_time  = var.min_healthy_time
      healthy_deadline  = var.healthy_deadline
      progress_deadline = var.progress_deadline
    }

    migrate {
      health_check     = "task_states"
      min_healthy_time = "500ms"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      env {
        RELEASE = var.release
      }
    }
  }
}
