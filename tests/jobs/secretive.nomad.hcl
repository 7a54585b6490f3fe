# A job with `secret` wherever people put one. As a batch job it is dispatched, and fails.
variable "id" {}
variable "secret" {}
variable "type" { default = "service" }
variable "artifact" { default = "" }
variable "template" { default = "" }
variable "command" { default = "/bin/sh" }
variable "license" { default = "" }

job "secretive" {
  id          = var.id
  name        = var.id
  type        = var.type
  datacenters = ["dc1"]

  meta {
    password           = var.secret
    watchdog_token     = var.secret
    watchdog_job_down  = var.secret
    watchdog_receivers = "https://hooks.invalid/${var.secret}"
  }

  dynamic "constraint" {
    for_each = compact([var.license])
    content {
      attribute = "${meta.license_key}"
      value     = var.license
    }
  }

  dynamic "parameterized" {
    for_each = var.type == "batch" ? [1] : []
    content {
      payload       = "required"
      meta_optional = ["password"]
    }
  }

  group "web" {
    meta {
      group_password = var.secret
    }

    dynamic "update" {
      for_each = var.type == "batch" ? [] : [1]
      content {
        health_check     = "task_states"
        min_healthy_time = "500ms"
      }
    }

    restart {
      attempts = 1
      delay    = "1s"
      mode     = "fail"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = var.command
        args    = ["-c", var.type == "batch" ? "exit 3" : "exec sleep 900", var.secret]
      }

      env {
        PASSWORD = var.secret
      }

      template {
        destination = "secrets/rendered"
        data        = "${var.secret} ${var.template}"
      }

      dynamic "artifact" {
        for_each = compact([var.artifact])
        content {
          source = var.artifact

          headers {
            X-Key = var.secret
          }
        }
      }

      resources {
        memory = 32
      }
    }
  }
}
