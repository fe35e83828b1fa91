"""Lines that the schedulers accept, with the fields that they fill. The real parsers are asked about the same ones."""

HTCONDOR = [
    ("request_memory = 4096", {"memory_mb": 4096}),
    ("request_memory=4GB", {"memory_mb": 4096}),
    ("REQUEST_MEMORY\t=\t1.5 g", {"memory_mb": 1536}),
    ("request_memory = 1025Kb", {"memory_mb": 2}),
    ("request_memory = .0019T", {"memory_mb": 1049}),
    ("RequestMemory = 2G", {"memory_mb": 2048}),
    ("+RequestMemory = 3000\nrequest_memory = 2G", {"memory_mb": 3000}),
    ("request_memory = 1G\nRequestMemory = 2G", {"memory_mb": 1024}),
    ("request_memory = 1G\nrequest_memory = 3G", {"memory_mb": 3072}),
    ("request_disk = 2000000", {"disk_mb": 1954}),
    ("request_disk = 20 GB", {"disk_mb": 20480}),
    ("MY.RequestDisk = 2048", {"disk_mb": 2}),
    ("request_GPUs = 2\n  RequestCpus = 8  ", {"gpus": 2, "cpus": 8}),
    ("request_gpus = 0", {"gpus": 0}),
    ("request_memory = $(Size)$(unit:G)\nSIZE = 6", {"memory_mb": 6144}),
    ("n =\nm = 3\nrequest_cpus = $(n:$(m))", {"cpus": 3}),
    ("n = 1\nn = $(n)2\nrequest_cpus = $(N)", {"cpus": 12}),
    ("kind = big\nbig_size = 9\nrequest_cpus = $($(kind)_size)", {"cpus": 9}),
    ("request_memory = \\\n   7GB", {"memory_mb": 7168}),
    ("# a comment \\\nrequest_cpus = 5", {"cpus": 5}),
    ("big = 1\nif defined big\nrequest_cpus = 8\nelse\nrequest_cpus = 2\nendif", {"cpus": 8}),
    ("if false\nrequest_cpus = 8\nelif ! defined big\nrequest_cpus = 4\nelse\nrequest_cpus = 2\nendif", {"cpus": 4}),
    ("allowed_execute_duration = 3601", {"minutes": 61}),
    ("allowed_job_duration = 600\nallowed_execute_duration = 7200", {"minutes": 10}),
    ("request_gpus = 1\ngpus_minimum_memory = 16G", {"gpus": 1, "gpu_memory_mb": 16384}),
    ("request_gpus = 1\ngpus_minimum_capability = 8", {"gpus": 1, "gpu_capability": "8.0"}),
    ('batch_name = "my run"', {"name": "my run"}),
    ('+JobBatchName = "run # 2"', {"name": "run # 2"}),
    ("arguments = --epochs   5 'a b'", {"arguments": ["--epochs", "5", "'a", "b'"]}),
    ('arguments = a \\"b\\" c\\d # e', {"arguments": ["a", '"b"', "c\\d", "#", "e"]}),
    ("arguments = \"one 'two  words' 'it''s' \"\"q\"\" ''\"", {"arguments": ["one", "two  words", "it's", '"q"', ""]}),
    ("args = --a 1 \\\n# --b 2 \\\n  --c $(DOLLAR)3", {"arguments": ["--a", "1", "--c", "$3"]}),
    ("arguments @=end\n--a 1\n@end", {"arguments": ["--a", "1"]}),
]

SLURM = [
    ("--mem=4096", {"memory_mb": 4096}),
    ("--mem 4gb", {"memory_mb": 4096}),
    ("--mem=1025K", {"memory_mb": 2}),
    ("--mem=1G # or 2G", {"memory_mb": 1024}),
    ("--mem=1G\n--mem='2G'#more", {"memory_mb": 2048}),
    ("--mem\n3G", {"memory_mb": 3072}),
    ("--mem-per-cpu=2G", {"memory_mb": 2048}),
    ("--mem-per-c 2G -c4", {"memory_mb": 8192, "cpus": 4}),
    ("-N1 -n 2 -c 3 --mem-per-cpu=100", {"memory_mb": 600, "cpus": 6}),
    ("--nodes=1-1 --tasks-per-node=2", {"cpus": 2}),
    ("--gres=gpu:2 --mem-per-gpu=3G --cpus-per-gpu=2", {"gpus": 2, "memory_mb": 6144, "cpus": 4}),
    ("--gres gpu", {"gpus": 1}),
    ("--gres=gpu:1\n--gres=gpu:2", {"gpus": 2}),
    ("-N 1 -G2", {"gpus": 2}),
    ("--gpus-per-node=2", {"gpus": 2}),
    ("-N1 --ntasks=2 --gpus-per-task=1", {"gpus": 2, "cpus": 2}),
    ("-t 90", {"minutes": 90}),
    ("-t10:01", {"minutes": 11}),
    ("--time=1:30:00", {"minutes": 90}),
    ("--time=36:00:00", {"minutes": 2160}),
    ("--time 1-2", {"minutes": 1560}),
    ("--time=1-02:03", {"minutes": 1563}),
    ("--time=0-00:05:30", {"minutes": 6}),
    ('-J "my run"', {"name": "my run"}),
    ("--job=run\\#2", {"name": "run#2"}),
    ("-Qc2 -Jx", {"cpus": 2, "name": "x"}),
    ("\t--cpus-per-t=3\t-x n2", {"cpus": 3, "exclude": "n2"}),
    ("-A lab", {"slurm_account": "lab"}),
]


def submit_file(lines):
    return f"executable = /bin/true\n{lines}\nqueue\n"


def batch_script(options, body="true"):
    return "#!/bin/bash\n" + "".join(f"#SBATCH {line}\n" for line in options.split("\n")) + f"{body}\n"
