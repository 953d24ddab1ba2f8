project('user', 'c', 'fortran')

foreach language, source : {'c': '../../c/launch/hello.c', 'fortran': '../../fortran/hello.f90'}
    mpi = dependency('mpi', language: language, method: get_option('method'))
    executable('in_' + language, source, dependencies: mpi)
endforeach
