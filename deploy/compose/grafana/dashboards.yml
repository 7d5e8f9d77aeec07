apiVersion: 1
providers:
  - name: kfresh
    type: file
    options: {path: /dashboards}
