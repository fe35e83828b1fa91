"""Files that cannot be fetched, found or read."""

from gpuportal.doctor.causes.rule import Role, Rule

# The ranks of one job, and servers on its own node, are not the internet.
_OUTSIDE = r"^(?!.*(?:c\d\dd|TCPStore|NCCL|gloo|socket\.cpp|Dist\w+Error|localhost|\b\d{3}\.\d\.\d\.\d\b))(?:.*?)"

RULES = (
    Rule(
        "network",
        "no-internet",
        Role.ERROR,
        rf"""
        {_OUTSIDE}\bNetwork is unreachable
        {_OUTSIDE}\bTemporary failure (?:in name resolution|resolving)
        {_OUTSIDE}\bName or service not known
        {_OUTSIDE}\bFailed to establish a new connection
        {_OUTSIDE}\bMax retries exceeded with url~(?:ConnectTimeout|NameResolution|ProxyError)
        {_OUTSIDE}\burlopen error ~(?:timed out|refused|No route|Tunnel connection failed)
        \bURL fetch failure on ~: None -- ~(?:timed out|refused|No route|Tunnel connection failed)
        \bCould(?: not|n't) resolve (?:host|proxy)
        \bunable to resolve host address
        {_OUTSIDE}\bFailed to connect to \S+ port (?:80|443)\b
        \bcouldn't connect to 'https?:
        \bCouldn't reach ~(?:https?:|on the Hub)
        {_OUTSIDE}\bConnectTimeoutError\b~\bHTTPSConnection object
        \bLocalEntryNotFoundError\b
        \bOfflineModeIsEnabled\b
        \bCondaHTTPError: HTTP 000\b
        {_OUTSIDE}\bConnectionError: HTTPSConnectionPool\b~\bMax retries exceeded
        \[nltk_data\] Error loading ~\burlopen error
        \bConnection error, and we cannot find the requested files
        \bwandb: Network error\b(?! resolved)
        \bRun initialization has timed out
        {_OUTSIDE}\bdial tcp\b~(?:no such host|i/o timeout)
        ^Connecting to \S+ ~\bfailed: (?:Connection timed out|No route)
        """,
    ),
    Rule(
        "vague-download",
        "",
        Role.ERROR,
        r"""
        \bCan't load (?:tokenizer|config|the model|the configuration)\b
        \bError downloading\b
        \bError communicating with wandb process
        \bResource \S+ not found\.
        """,
        because=("no-internet",),
    ),
    Rule(
        "checkpoint",
        "corrupt-checkpoint",
        Role.ERROR,
        r"""
        \bPytorchStreamReader failed (?:reading|locating)
        \bfailed finding central directory
        \bunexpected EOF\b~\bfile might be corrupted
        \bstorage has wrong (?:byte )?size
        \bInvalid magic number; corrupt file
        \bError while deserializing header
        \bUnable to open table file~(?:DATA_LOSS|Data loss)
        \bChecksum does not match: stored\b
        \bnot an sstable\b
        \bfile is too short to be an sstable
        \bis not a loadable checkpoint
        \bcheckpoint\b(?: file)?(?: \S+)? (?:is|appears to be|was) (?:corrupt|corrupted|truncated)\b
        \bUnable to load weights from pytorch checkpoint file
        """,
    ),
    Rule(
        "damaged-file",
        "corrupt-checkpoint",
        Role.ERROR,
        r"""
        \bEOFError\b(?:$|: Ran out of input|: No data left|: Compressed file ended)
        \bUnpicklingError: (?:pickle data was truncated|invalid load key)
        \bBadZipFile\b
        \btruncated file: eof\b
        \bfile signature not found
        \bbad object header version number
        \bbad symbol table node signature
        \bbad superblock version
        \bDataLossError\b(?!.{0,200}record)
        \bRead less bytes than requested
        \bUnpack failed: incomplete input
        """,
        needs="loading",
        unless="pipe",
    ),
    Rule(
        "cut-archive", "corrupt-checkpoint", Role.ERROR, r"\bOSError: \[Errno \d+\] Invalid argument", needs="torch-zip"
    ),
    Rule(
        "keras-file",
        "missing-input",
        Role.ERROR,
        r"\bFile not found: filepath\b",
        title="The Keras model[ {file}] is missing or cut short: Keras says the same of both.",
    ),
    Rule(
        "copied-output",
        "missing-output",
        Role.ERROR,
        r"""
        ^(?:cp|mv): cannot stat \S{0,200}(?:model|output|result|checkpoint|ckpt)\S{0,200}: No such file
        \bMissing output file\b~\bexpected by process
        \bMissingOutputException\b
        """,
    ),
    Rule(
        "input",
        "missing-input",
        Role.ERROR,
        r"""
        \bFileNotFoundError: \S
        \b(?:IOError|OSError|NotFoundError|NOT_FOUND|RuntimeError)\b~\bNo such file or directory
        ; No such file or directory
        \bcan't open file '~\bNo such file or directory
        ^(?:tar|cp|mv|cat|gzip|ls)\b[^:]{0,20}: ~\bNo such file or directory
        : line \d+: ~\bNo such file or directory
        ^unzip: +cannot find or open\b
        \bNo file or directory found at\b
        ^FATAL: ~\bmount source ~\bdoesn't exist
        \bCould not find directory\b
        \bFailed to find any matching files for\b
        \bNo files matched pattern
        \bDataset not found(?: or corrupted)?\. You can use download
        \bOSError: \S+ not found\.$
        """,
        unless="writing",
    ),
)
