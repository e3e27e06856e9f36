site_name: kithrec
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - tables

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Installing: index.md
  - data.md
  - files.md
  - models.md
  - blend.md
  - catalogues.md
  - friends.md
  - queries.md
  - evaluating.md
  - selection.md
  - updates.md
  - documents.md
  - serving.md
  - deploying.md
  - clusters.md
  - implicit.md
  - command-line.md
  - api.md
  - model-file.md
  - event-store.md
  - benchmarks.md
  - The social study: [social-study.md, social-study/results.md]
  - The document study: [document-study.md, document-study/results.md]
  - contributing.md
