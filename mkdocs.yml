site_name: qoder-decisions
use_directory_urls: false # So that site/index.html opens without a server.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

nav:
  - index.md
  - Guides:
      - guides/rubric.md
      - guides/nightly.md
      - guides/dropped.md
      - guides/pull-request.md
      - guides/two-replies.md
      - guides/live-session.md
      - guides/tenants.md
      - guides/data.md
  - Calls:
      - client.md
      - retries.md
      - throttling.md
      - monitoring.md
      - errors.md
  - Jobs:
      - bulk.md
      - files.md
      - reports.md
  - Agents:
      - frameworks.md
  - More:
      - testing.md
      - migrating.md
      - assumptions.md
      - performance.md
  - Contributing:
      - contributing/architecture.md
      - contributing/calls.md
      - contributing/jobs.md
      - contributing/statistics.md
      - contributing/throttle.md
      - contributing/simulations.md
  - Reference:
      - glossary.md
      - api.md
      - commands.md

validation:
  omitted_files: warn
  anchors: warn
  absolute_links: warn
  unrecognized_links: warn

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warn_missing_types: false }
            heading_level: 2
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: true
            show_root_heading: true
            show_source: false
