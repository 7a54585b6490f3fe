# A service with an HTTP check. While `sick_file` exists it answers 503, with the file as the body.
variable "id" {}
variable "count" { default = 1 }
variable "release" { default = "1" }
variable "provider" { default = "nomad" }
variable "sick_file" { default = "/nonexistent" }
variable "start_seconds" { default = 0 }
variable "template" { default = "" }
variable "healthy_deadline" { default = "5m" }
variable "progress_deadline" { default = "10m" }

job "checked" {
  id          = var.id
  name        = var.id
  datacenters = ["dc1"]

  group "web" {
    count = var.count

    network {
      port "http" {}
    }

    update {
      min_healthy_time  = "1s"
      healthy_deadline  = var.healthy_deadline
      progress_deadline = var.progress_deadline
    }

    service {
      provider = var.provider
      name     = var.id
      port     = "http"

      check {
        name     = "ready"
        type     = "http"
        path     = "/ready"
        interval = "1s"
        timeout  = "10s"
      }
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "python3"
        args = ["-I", "-S", "-c", <<-EOT
          import os, signal, socket, time
          signal.alarm(900)
          time.sleep(${var.start_seconds})
          server = socket.create_server(("127.0.0.1", int(os.environ["NOMAD_PORT_http"])))
          while True:
              try:
                  with server.accept()[0] as client:
                      client.recv(4096)
                      try:
                          status, body = b"503 Service Unavailable", open(os.environ["SICK_FILE"], "rb").read()
                      except FileNotFoundError:
                          status, body = b"200 OK", b"ready"
                      client.sendall(b"HTTP/1.0 " + status + b"\r\n\r\n" + body)
              except ConnectionError:
                  pass
        EOT
        ]
      }

      env {
        RELEASE   = var.release
        SICK_FILE = var.sick_file
      }

      # With Nomad's default splay, which is 5 s.
      dynamic "template" {
        for_each = compact([var.template])
        content {
          destination = "local/rendered"
          data        = var.template
        }
      }
    }
  }
}
