project('profd', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DPROFD_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wundef',
    '-Wwrite-strings', '-Wvla', '-Wimplicit-fallthrough', '-Wold-style-definition',
    '-Wduplicated-cond', '-Wlogical-op', '-Wno-missing-field-initializers',
    '-fstack-protector-strong', '-fstack-clash-protection'),
  language: 'c')

root_include = include_directories('.')

subdir('arch')
subdir('core')
subdir('daemon')
subdir('client')
subdir('conf')
subdir('completions')
install_man('man/profctl.1', 'man/profd.8', 'man/profd.conf.5')
subdir('systemd')
if get_option('tests')
  subdir('tests')
endif
