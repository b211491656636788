site_name: gtta
site_description: Test-time augmentation that measures whether it helps, for any trained model
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]
watch: [README.md, src]

theme:
  name: material
  font: false # web fonts would come from another host
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
  features: [content.code.copy, navigation.sections, search.highlight, toc.follow]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search:
      separator: '[\s\-.,:()]+' # so that "tune" finds GTTA.tune
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: public
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: index.md
  - By kind of data:
      - tables.md
      - images.md
      - counting.md
      - detection.md
      - speech.md
  - Guides:
      - objectives.md
      - uncertainty.md
      - distillation.md
      - reports.md
      - large-jobs.md
      - from-ttach.md
      - plugins.md
  - Reference:
      - interface.md
      - reference.md
      - reference-views.md
      - reference-plugins.md
      - command-line.md
      - plan-format.md
      - limits.md
  - Background:
      - how-it-works.md
      - benchmarks.md
      - paper.md
      - architecture.md
