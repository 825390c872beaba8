"""Integer kernels for x86 processors, compiled on the machine that runs them."""
