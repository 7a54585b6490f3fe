# A service that runs only on clients whose meta has the given `rack`.
variable "rack" {}

job "pinned" {
  datacenters = ["dc1"]

  constraint {
    attribute = "${meta.rack}"
    value     = var.rack
  }

  group "web" {
    update {
      health_check     = "task_states"
      min_healthy_time = "500ms"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }
    }
  }
}
