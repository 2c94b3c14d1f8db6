site_name: varde_jax
use_directory_urls: false

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

nav:
  - index.md
  - getting-started.md
  - A real experiment: [real-data.md, verdicts.md, rounds.md, paired.md, files.md]
  - Comparing methods: [choosing.md, simulating.md, extending.md, tracing.md, studies.md, publishing.md]
  - Problems: [bandits.md, goals.md, stopping.md, features.md, tree-search.md, games.md, policy-identification.md, settings.md]
  - Going further: [rare-errors.md, gradients.md, gpu.md]
  - Evidence: [leaderboard.md, speed.md, paper.md, proofs.md]
  - Details: [reference.md, file-formats.md, architecture.md]

markdown_extensions:
  - pymdownx.betterem: {smart_enable: all}  # V* and m_L are mathematics
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - {name: math, class: math, format: !!python/name:docs.formulas.render ""}
  - docs.examples
  - tables
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 2
            merge_init_into_class: true
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
