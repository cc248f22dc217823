# `python -m docsite` adds the navigation, which it reads from docs/index.md.
site_name: agentic
site_description: Durable task plans for Python, with no server to run.
docs_dir: pages
site_dir: site
use_directory_urls: false
extra_css: [site.css]
extra:
  generator: false

theme:
  font: false # The site fetches nothing from other hosts.
  features: [content.code.copy, navigation.footer, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

# Only what a git host renders too, with the anchors that it gives.
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            extensions: [docsite.members]
            filters: ["!^_"]
            group_by_category: false
            heading_level: 2
            inherited_members: true
            line_length: 88
            members_order: source
            merge_init_into_class: true
            overloads_only: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
