! What the Fortran tests share. It uses no MPI, so it serves every binding.
module checks
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none (type, external)
  private
  public :: check

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what
    if (holds) return
    write (error_unit, "(2a)") "this does not hold: ", what
    error stop 1
  end subroutine check

end module checks
