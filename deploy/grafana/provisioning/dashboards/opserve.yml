apiVersion: 1
providers:
  - name: opserve
    type: file
    options:
      path: /etc/opserve/dashboards
