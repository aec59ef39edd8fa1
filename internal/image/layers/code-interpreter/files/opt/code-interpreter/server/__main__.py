"""Serves Jupyter kernels over HTTP on the guest's loopback. The host decides who may reach that."""

import sys

sys.path.insert(1, "/opt/code-interpreter/lib")

from routes import serve

serve()
