view_sources = files(
  'analysis/quality.c',
  'cli/clock.c',
  'cli/grid.c',
  'cli/options.c',
  'cli/output.c',
  'commands/info.c',
  'commands/listing.c',
  'commands/report.c',
  'commands/request.c',
  'commands/rows.c',
  'commands/script.c',
  'commands/summary.c',
  'commands/verify.c',
  'export/export.c',
  'export/folded.c',
  'query/archive.c',
  'query/catalog.c',
  'query/context.c',
  'query/filter.c',
  'query/merge.c',
  'query/notes.c',
  'query/paths.c',
  'query/query.c',
  'query/repeats.c',
  'query/slice.c',
  'query/tally.c',
  'support.c',
)

view_dependencies = [
  base,
  cc.find_library('m'),
]

view = declare_dependency(
  link_with: static_library('view', view_sources, dependencies: view_dependencies),
  dependencies: view_dependencies)
