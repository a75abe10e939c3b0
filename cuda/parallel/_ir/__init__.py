"""What a call is to do, for any target: its arguments as nodes, and a pipeline of kernels over them."""
