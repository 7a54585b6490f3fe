# A system job that no node can run once `datacenter` names another.
variable "release" { default = "1" }
variable "datacenter" { default = "dc1" }

job "agent" {
  type = "system"

  group "web" {
    constraint {
      attribute = "${node.datacenter}"
      value     = var.datacenter
    }

    update {
      max_parallel     = 1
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
