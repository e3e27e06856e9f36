site_name: kithrec
site_dir: build/site
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: indigo }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo }
extra_css: [wide.css]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false  # Importing a kernel for another CPU would end the build.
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
  - Home: index.md
  - Tutorials:
      - A shop: tutorials/shop.md
      - tutorials/friends.md
      - A folder of texts: tutorials/texts.md
  - How to:
      - how-to/install.md
      - how-to/read.md
      - how-to/lists.md
      - how-to/recipes.md
      - how-to/evaluate.md
      - how-to/choose.md
      - how-to/update.md
      - how-to/documents.md
      - how-to/serve.md
      - how-to/operate.md
      - how-to/experiment.md
      - how-to/containers.md
      - how-to/cluster.md
      - how-to/implicit.md
  - Explanation:
      - explanation/models.md
      - explanation/blend.md
      - explanation/factors.md
      - explanation/neighbours.md
      - explanation/friends.md
      - explanation/nvdm.md
      - explanation/scores.md
      - explanation/speed.md
      - explanation/libraries.md
  - Reference:
      - reference/glossary.md
      - reference/data.md
      - reference/catalogue.md
      - reference/files.md
      - reference/datasets.md
      - reference/models.md
      - reference/queries.md
      - reference/items.md
      - reference/evaluation.md
      - reference/updates.md
      - reference/command-line.md
      - reference/flags.md
      - reference/server.md
      - reference/routes.md
      - reference/report.md
      - reference/clusters.md
      - reference/adapter.md
      - reference/api.md
      - reference/model-file.md
      - reference/event-store.md
      - reference/erasure.md
      - reference/platforms.md
  - Measurements:
      - benchmarks.md
      - long-runs.md
      - The social study: [social-study.md, social-study/results.md]
      - The document study: [document-study.md, document-study/results.md]
  - contributing.md
