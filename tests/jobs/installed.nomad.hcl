# A service whose program is installed on each node under `directory`. It prefers client-1.
variable "id" {}
variable "directory" {}

job "installed" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    affinity {
      attribute = "${node.unique.name}"
      value     = "client-1"
      weight    = 100
    }

    update {
      min_healthy_time = "500ms"
    }

    reschedule {
      delay = "5s"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "${var.directory}/${node.unique.name}/sh"
        args    = ["-c", "exec sleep 900"]
      }
    }
  }
}
