"""An environment that is not there, or does not fit the script or the node."""

from gpuportal.doctor.causes.rule import Role, Rule

_CR = r"(?:\\r|\^M)"
_KERAS = r"'(?:tensorflow\.|tensorflow\.python\.|tf_)?keras\b"

SETUP = (
    Rule(
        "carriage-return",
        "crlf-script",
        Role.SETUP,
        rf"""
        {_CR}\W{{0,3}}: command not found
        {_CR}\W{{0,3}}: bad interpreter
        {_CR}\W{{0,3}}: (?:\[Errno \d\] )?\bNo such file or directory
        {_CR}\W{{0,3}}: invalid option
        {_CR}\W{{0,3}}: numeric argument required
        \bNo such file or directory: '~{_CR}'
        \bsyntax error near unexpected token ~{_CR}
        ^['"]?: command not found
        ^['"]?: bad interpreter
        ^['"]?: (?:\[Errno \d\] )?\bNo such file or directory
        ^: invalid option
        ^: not found$
        """,
    ),
    Rule(
        "conda-shell",
        "env-activation",
        Role.SETUP,
        r"""
        \bRun 'conda init' before\b
        \bshell has not been properly configured to use\b
        \b(?:micromamba|mamba)\b~is running as a subprocess and can't modify
        \bShell not initialized
        \bRun 'mamba (?:shell )?init'
        \binvalid choice: 'activate'
        """,
        title="The conda environment was not activated, because conda is not set up in the job's shell.",
        advice='Put `source "$(conda info --base)/etc/profile.d/conda.sh"` before `conda activate`.',
    ),
    Rule(
        "conda-environment",
        "env-activation",
        Role.SETUP,
        r"""
        \bCould not find conda environment
        \bNot a conda environment:
        \bEnvironmentLocationNotFound\b
        \bCannot activate, prefix does not exist
        """,
        title="The conda environment[ {environment}] does not exist where the job runs.",
        advice="Check its name with `conda env list`, or give its whole path, in a folder that the nodes can see.",
    ),
    Rule(
        "modulefile",
        "env-activation",
        Role.SETUP,
        r"""
        \bThe following module\(s\) are unknown
        \bLmod has detected the following error
        \bUnable to locate a modulefile for\b
        """,
        title="The software module[ {environment}] could not be loaded.",
        advice="Look up its exact name, and what must be loaded before it, with `module spider` or `module avail`.",
    ),
    Rule(
        "activation",
        "env-activation",
        Role.SETUP,
        r"""
        \bactivate: No such file or directory
        \b(?:conda|mamba)\.sh: No such file or directory
        \bbin/(?:python[\d.]*|conda)['"]?: (?:bad interpreter: )?\bNo such file or directory
        : (?:conda|mamba|micromamba|module|source|activate|python[\d.]*|torchrun|accelerate): (?:command )?\bnot found
        : (?:apptainer|singularity|deepspeed|uv|poetry): (?:command )?\bnot found
        \b(?:env|execve\(\)): \W?python[\d.]*\W?: No such file or directory
        \bcannot open \S+/activate\b
        \berror while loading shared libraries: libpython
        \bFatal Python error: ~(?:init_fs_encoding|locale encoding)
        \bNo module named 'encodings'
        ^gpuportal: ~\bhas no \S+/bin/python
        ^gpuportal: ~\bhas neither apptainer nor singularity
        ^gpuportal: the archive holds no bin/python
        ^FATAL: ~\bcould not open image
        """,
    ),
    Rule("setup", "env-activation", Role.SETUP, r"^gpuportal: the environment's setup failed"),
)

RULES = (
    Rule(
        "glibc",
        "glibc-too-old",
        Role.ERROR,
        r"""
        \bGLIBC_[\d.]+\W{1,2} not found
        \bversion GLIBC_[\d.]+ not defined
        \bFATAL: kernel too old
        \b(?:requires|needs|provides|required|minimum)\b~(?<![a-z])glibc(?![a-z])[_ ]*(?:>=|version|\d)
        (?<![a-z])glibc(?![a-z])~\b(?:too old|older than|or (?:newer|later|higher) is required|is required)\b
        """,
    ),
    Rule(
        "libstdc++",
        "glibc-too-old",
        Role.ERROR,
        r"\b(?:GLIBCXX|CXXABI)_[\d.]+\W{1,2} not found",
        title="The C++ library on the node is too old: the environment needs [{version}|a newer one].",
        advice="Install `libstdcxx-ng` in the conda environment and put its `lib` first in LD_LIBRARY_PATH, or run the "
        "job in a container.",
    ),
    Rule(
        "keras",
        "keras-version",
        Role.ERROR,
        rf"""
        \bfilepath provided must end in `\.(?:weights\.h5|keras)`
        \bfilename must end in `\.weights\.h5`
        \bInvalid filepath extension for saving
        \b(?:supported|deprecated|available|removed) (?:\S+ ){{0,3}}\b(?:in|with) Keras \d
        \bKeras 3 only supports\b
        \bversion of Keras is Keras 3\b
        \bKerasTensor cannot be used as input to a TensorFlow function
        \bNo module named {_KERAS}\.
        \bNo module named 'tf_keras'
        \bcannot import name '\w+' from {_KERAS}
        \bmodule {_KERAS}[\w.]*(?<!layers)' has no attribute (?!.*Did you mean)
        \bmodule {_KERAS}~has no attribute '(?:experimental|CuDNN|LocallyConnected|ThresholdedReLU|DenseFeatures)
        \bUnrecognized keyword arguments:? ~'(?:batch_shape|batch_input_shape|time_major|groups|ragged|weights)'
        \bUnrecognized keyword arguments\b~'(?:input_length|quantization_config|optional)'
        \bArgument\(s\) not recognized: ~'(?:lr|decay)'
        \bis deprecated in the new Keras optimizer
        \bobject has no attribute '(?:fit_generator|predict_generator|evaluate_generator|predict_classes)'
        \bCould not (?:locate function|deserialize) '(?:keras\.metrics\.)?(?:mse|mae)'
        \bCould not deserialize class~\bparent module (?:tf_)?keras\.src\b
        \bUnknown dtype policy: 'DTypePolicy'
        \bOnly instances of `keras\.Layer` can be added~KerasLayer
        \bCould not interpret optimizer identifier: <(?:tf_|tensorflow\.python\.)?keras
        \bKeras requires TensorFlow \d
        \bKeras cannot be imported\b
        """,
    ),
    Rule(
        "keras-call",
        "keras-version",
        Role.ERROR,
        r"""
        \bunexpected keyword argument '(?:workers|use_multiprocessing|max_queue_size|period|lr|decay|nb_epoch)'
        \bunexpected keyword argument '(?:save_format|options|sample_weight_mode|batch_shape|reduction|ragged)'
        \bobject has no attribute '(?:lr|reset_states|get_updates|_set_hyper|_keras_shape|output_shape)'
        \badd_weight\(\) got multiple values for argument 'shape'
        \bhas never been called and thus has no defined (?:input|output)
        """,
        needs="keras-code",
    ),
    Rule(
        "tensorflow-1",
        "keras-version",
        Role.ERROR,
        r"""
        \bmodule 'tensorflow' has no attribute '(?:Session|placeholder|contrib|ConfigProto|get_variable|app|flags)'
        \bmodule 'tensorflow' has no attribute '(?:\w+_default_graph|set_random_seed|variable_scope|GPUOptions|layers)'
        \bNo module named 'tensorflow\.contrib\b
        """,
        title="The script was written for TensorFlow 1, and the environment has TensorFlow 2.",
        advice="Use `tensorflow.compat.v1` with `disable_v2_behavior()`, or a container that has TensorFlow 1.15.",
    ),
    Rule(
        "module",
        "missing-module",
        Role.ERROR,
        r"""
        \bNo module named\b
        \bModuleNotFoundError: \S
        \bPackageNotFoundError: \S
        \bDistributionNotFound: \S
        \bthere is no package called\b
        \bPackage \w+ not found in current path
        \bis not installed\b~\b(?:pip|conda) install\b
        \bImportError: ~\b(?:pip install|not installed|must install|Please install|Missing optional dependency)
        \brequires the \S+ library but it was not found
        """,
    ),
    Rule(
        "package",
        "missing-module",
        Role.ERROR,
        r"""
        \bNo matching distribution found for\b
        \bCould not find a version that satisfies the requirement
        """,
        title="pip found no package[ {module}] that it could install.",
        advice="Check the package's name, and that this version exists for the environment's Python.",
        because=("no-internet",),
    ),
    Rule(
        "shared-library",
        "missing-module",
        Role.ERROR,
        r"\.so\b[\d.]*: cannot open shared object file",
        title="A package needs [the library {library}|a library], which the node does not have.",
        advice="Install the library in the environment, or run the job in a container. If OpenCV asks for it, install "
        "`opencv-python-headless` in place of `opencv-python`.",
    ),
)
