site_name: unskew
site_dir: build/site
use_directory_urls: false  # so that the site opens from a disk too
strict: true
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false  # the fonts would come from another host
  features: [content.code.copy, navigation.sections, navigation.footer]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            members_order: source
            merge_init_into_class: true

markdown_extensions:
  - admonition
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - index.md
  - Tutorials:
      - tutorials/log.md
      - tutorials/impressions.md
      - tutorials/explore.md
      - tutorials/table.md
      - tutorials/cells.md
      - tutorials/operations.md
  - How to:
      - files.md
      - recommenders.md
      - shops.md
      - impressions.md
      - sampling.md
      - your-network.md
      - tables.md
      - inference.md
      - population.md
      - audit.md
      - single-cell.md
      - experiments.md
      - kedro.md
      - operations.md
      - serving.md
      - tracking.md
      - scale.md
      - research.md
  - concepts.md
  - Reference:
      - reference.md
      - commands.md
      - api.md
      - settings.md
      - auto.md
      - methods.md
      - correction.md
      - bayes.md
      - ratings.md
      - architecture.md
  - Results:
      - results.md
      - results/papers.md
      - results/debiasing.md
      - results/lists.md
      - results/impressions.md
      - results/sampling.md
      - results/ratings.md
      - results/tables.md
      - results/inference.md
      - results/population.md
      - results/single-cells.md
      - results/peers.md
      - results/scale.md
      - results/reading.md
      - results/operations.md
      - results/runs.md
