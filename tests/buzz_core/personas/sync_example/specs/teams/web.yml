id: web
name: Web
agents:
  enable: all
  disable:
    - retired
overrides:
  worker:
    output:
      max_items: 3
