site_name: lbc
site_dir: build/site
strict: true
use_directory_urls: false # so that the site opens from the disk
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false # it would be loaded from a CDN
  navigation_depth: 2
extra_css: [site.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - Getting started:
      - getting-started/first-load-balancer.md
      - getting-started/install.md
  - Tasks:
      - tasks/https.md
      - tasks/dns.md
      - tasks/class-parameters.md
      - tasks/target-group-binding.md
      - tasks/sharing.md
      - tasks/pull-requests.md
      - tasks/operations.md
      - tasks/move-a-host.md
      - tasks/full-alb.md
      - tasks/switching.md
      - tasks/from-v2.md
      - tasks/from-nginx.md
      - tasks/to-gateway.md
      - tasks/new-cluster.md
  - Concepts:
      - concepts/how-it-works.md
      - concepts/safety.md
      - concepts/rollouts.md
      - concepts/security.md
  - Reference:
      - reference/annotations.md
      - reference/flags.md
      - reference/cli.md
      - reference/plan.md
      - reference/repositories.md
      - reference/gateway.md
      - reference/features.md
      - reference/status.md
      - reference/monitoring.md
      - reference/differences.md
      - reference/state.md
      - reference/performance.md
  - Developers:
      - developers/architecture.md
      - developers/testing.md
      - developers/sandbox.md
