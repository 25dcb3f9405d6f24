"""Every file that a command writes: what it may replace, and how it gets its name.

Check an output before the work starts, and write it with `open_output` or `write_outputs`.
"""

from .checks import Kind, check_model_output, check_output, check_page, check_work_file, model_files
from .writing import keep_access, open_output, write_outputs

__all__ = [
    "Kind",
    "check_model_output",
    "check_output",
    "check_page",
    "check_work_file",
    "keep_access",
    "model_files",
    "open_output",
    "write_outputs",
]
