# Scrape a fleet. Each server must let Prometheus in: see access.conf.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tpool
    metrics_path: /tpool-status
    params:
      prometheus: ["1"]
    static_configs:
      - targets: ["127.0.0.1:8081", "127.0.0.1:8082"]
