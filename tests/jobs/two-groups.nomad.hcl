# Group web has a template that renders differently every time. Before Nomad 1.5.10,
# scaling group worker renders it again (hashicorp/nomad#16846).
job "shop" {
  datacenters = ["dc1"]

  update {
    health_check     = "task_states"
    min_healthy_time = "1s"
  }

  group "web" {
    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      template {
        destination = "local/rendered-at"
        data        = "{{ timestamp \"2006-01-02T15:04:05.000000\" }}"
        change_mode = "restart"
        splay       = "0s"
      }
    }
  }

  group "worker" {
    task "consume" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }
    }
  }
}
