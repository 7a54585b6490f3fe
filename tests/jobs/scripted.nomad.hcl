# A job of any type that runs `script`. It has no deployments, which would add their own findings.
variable "id" {}
variable "type" { default = "service" }
variable "count" { default = 1 }
variable "script" { default = "exec sleep 900" }
variable "datacenter" { default = "dc1" }
variable "rack" { default = "" }
variable "memory" { default = 32 }
variable "priority" { default = 50 }
variable "restarts" { default = 0 }
variable "reschedules" { default = 100 }
variable "kill_timeout" { default = "1s" }
variable "template" { default = "" }
variable "meta" {
  type    = map(string)
  default = {}
}

job "scripted" {
  id          = var.id
  name        = var.id
  type        = var.type
  priority    = var.priority
  meta        = var.meta
  datacenters = [var.datacenter]

  dynamic "constraint" {
    for_each = compact([var.rack])
    content {
      attribute = "${meta.rack}"
      value     = var.rack
    }
  }

  group "web" {
    count = var.count

    dynamic "update" {
      for_each = var.type == "batch" ? [] : [1]
      content {
        max_parallel = 0
      }
    }

    dynamic "migrate" {
      for_each = var.type == "service" ? [1] : []
      content {
        health_check     = "task_states"
        min_healthy_time = "500ms"
      }
    }

    dynamic "reschedule" {
      for_each = var.type == "system" ? [] : [1]
      content {
        attempts       = var.reschedules
        interval       = "1h"
        unlimited      = false
        delay          = "5s"
        delay_function = "constant"
      }
    }

    restart {
      attempts = var.restarts
      delay    = "1s"
      mode     = "fail"
    }

    task "app" {
      driver       = "raw_exec"
      kill_timeout = var.kill_timeout

      config {
        command = "/bin/sh"
        args    = ["-c", var.script]
      }

      dynamic "template" {
        for_each = compact([var.template])
        content {
          destination = "local/rendered"
          data        = var.template
          splay       = "0s"
        }
      }

      resources {
        memory = var.memory
      }
    }
  }
}
