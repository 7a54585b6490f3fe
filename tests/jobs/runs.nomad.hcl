# Batch work that runs `script`: once, on each node, by `cron` or on dispatch.
variable "id" {}
variable "type" { default = "batch" }
variable "cron" { default = "" }
variable "parameterized" { default = false }
variable "script" { default = "true" }
variable "poststop" { default = "" }
variable "restarts" { default = 0 }
variable "restart_mode" { default = "fail" }
variable "reschedules" { default = 0 }
variable "memory" { default = 32 }
variable "datacenter" { default = "dc1" }
variable "rack" { default = "" }
variable "template" { default = "" }
variable "meta" {
  type    = map(string)
  default = {}
}

job "runs" {
  id          = var.id
  name        = var.id
  type        = var.type
  meta        = var.meta
  datacenters = [var.datacenter]

  dynamic "periodic" {
    for_each = compact([var.cron])
    content {
      # With seven fields, the first is seconds.
      crons            = [var.cron]
      prohibit_overlap = true
    }
  }

  dynamic "parameterized" {
    for_each = var.parameterized ? [1] : []
    content {}
  }

  dynamic "constraint" {
    for_each = compact([var.rack])
    content {
      attribute = "${meta.rack}"
      value     = var.rack
    }
  }

  group "work" {
    restart {
      attempts = var.restarts
      delay    = "1s"
      interval = "24h"
      mode     = var.restart_mode
    }

    dynamic "reschedule" {
      for_each = var.type == "batch" ? [1] : []
      content {
        attempts       = var.reschedules
        interval       = "1h"
        unlimited      = false
        delay          = "5s"
        delay_function = "constant"
      }
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", var.script]
      }

      env {
        NODE = "${node.unique.name}"
      }

      dynamic "template" {
        for_each = compact([var.template])
        content {
          destination = "local/rendered"
          data        = var.template
        }
      }

      resources {
        memory = var.memory
      }
    }

    dynamic "task" {
      for_each = compact([var.poststop])
      labels   = ["upload"]
      content {
        driver = "raw_exec"

        lifecycle {
          hook = "poststop"
        }

        config {
          command = "/bin/sh"
          args    = ["-c", var.poststop]
        }
      }
    }
  }
}
