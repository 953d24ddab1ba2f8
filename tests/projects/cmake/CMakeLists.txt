cmake_minimum_required(VERSION 3.13)
project(user C CXX Fortran)
find_package(MPI 5.0 REQUIRED COMPONENTS C CXX Fortran)
if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
    message(FATAL_ERROR "a Fortran binding was not found")
endif()
enable_testing()

function(job language source)
    add_executable(in_${language} ${source})
    target_link_libraries(in_${language} PRIVATE MPI::MPI_${language})
    add_test(NAME ${language}
        COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 4 $<TARGET_FILE:in_${language}>)
    # With a pattern to pass, CTest ignores the exit code. A job that fails says so.
    set_tests_properties(${language} PROPERTIES
        PASS_REGULAR_EXPRESSION "rank 3 of 4" FAIL_REGULAR_EXPRESSION "keel: ")
endfunction()

configure_file(../../c/launch/hello.c hello.cc COPYONLY)
job(C ../../c/launch/hello.c)
job(CXX ${CMAKE_CURRENT_BINARY_DIR}/hello.cc)
job(Fortran ../../fortran/hello.f90)
