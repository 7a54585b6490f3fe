# A service that logs in to Vault, and whose template gets a new certificate each time it renders.
variable "id" {}
variable "role" { default = "lasting" }
variable "template" {
  default = "{{ with secret \"pki/issue/app\" \"common_name=app.test\" }}{{ .Data.private_key }}{{ end }}"
}

job "certified" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    update {
      max_parallel = 0
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 900"]
      }

      vault {
        role = var.role
      }

      template {
        destination = "secrets/key.pem"
        data        = var.template
        splay       = "0s"
      }
    }
  }
}
