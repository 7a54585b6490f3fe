# A service that runs `command` whenever its variable changes.
variable "id" {}
variable "command" { default = "false" }
variable "fail_on_error" { default = false }

job "reloading" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    update {
      min_healthy_time = "500ms"
    }

    reschedule {
      delay = "5s"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      template {
        destination = "local/certificate"
        data        = "{{ with nomadVar \"nomad/jobs/${var.id}\" }}{{ .value }}{{ end }}"
        splay       = "0s"
        change_mode = "script"

        change_script {
          command       = "/bin/sh"
          args          = ["-c", var.command]
          timeout       = "30s"
          fail_on_error = var.fail_on_error
        }
      }
    }
  }
}
