# A job with a task of every lifecycle beside `app`, under either driver. The file `alloc/die` in
# an allocation's directory makes `app` fail, and its second failure parks it for a day.
variable "id" {}
variable "type" { default = "service" }
variable "driver" { default = "raw_exec" }
variable "release" { default = "1" }
variable "template" { default = "" }

locals {
  until_stopped = "trap 'exit 0' INT TERM; for _ in $(seq 1800); do [ -e $NOMAD_ALLOC_DIR/die ] && [ $NOMAD_TASK_NAME = app ] && exit 1; sleep 0.5; done"

  tasks = {
    app     = { hooks = [], sidecar = false, script = var.type == "batch" ? "sleep 1" : local.until_stopped }
    migrate = { hooks = ["prestart"], sidecar = false, script = "sleep 1" }
    proxy   = { hooks = ["prestart"], sidecar = true, script = local.until_stopped }
    warm    = { hooks = ["poststart"], sidecar = false, script = "true" }
    shipper = { hooks = ["poststart"], sidecar = true, script = local.until_stopped }
    cleanup = { hooks = ["poststop"], sidecar = false, script = "sleep 1" }
  }
}

job "lifecycles" {
  id          = var.id
  name        = var.id
  type        = var.type
  datacenters = ["dc1"]

  group "web" {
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
      interval = "24h"
      mode     = "delay"
    }

    dynamic "task" {
      for_each = local.tasks
      labels   = [task.key]
      content {
        driver       = var.driver
        kill_timeout = "2s"

        dynamic "lifecycle" {
          for_each = task.value.hooks
          content {
            hook    = lifecycle.value
            sidecar = task.value.sidecar
          }
        }

        dynamic "config" {
          for_each = var.driver == "docker" ? [1] : []
          content {
            image        = "box:1"
            network_mode = "none"
            command      = "sh"
            args         = ["-c", task.value.script]
          }
        }

        dynamic "config" {
          for_each = var.driver == "docker" ? [] : [1]
          content {
            command = "/bin/sh"
            args    = ["-c", task.value.script]
          }
        }

        dynamic "template" {
          for_each = task.key == "app" ? compact([var.template]) : []
          content {
            destination = "local/rendered"
            data        = var.template
          }
        }

        env {
          RELEASE = var.release
        }

        resources {
          memory = 32
        }
      }
    }
  }
}
