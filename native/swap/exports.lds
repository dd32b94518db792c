/* Nothing else is exported: TensorFlow must not bind to our copies of its inline functions, nor
   our template instances to the wheel's optimised ones. */
{
  global: tfndbg_*; PyInit_*;
  local: *;
};
