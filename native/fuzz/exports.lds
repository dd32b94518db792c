/* TensorFlow must not bind to our copies of its inline functions. The sanitizers' own symbols stay
   exported, with operator new and delete where a build takes those from them. */
{
  global: _Zn*; _Zd*;
  local: _Z*;
};
