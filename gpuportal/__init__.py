"""The parts of gpuportal that need no Django."""
