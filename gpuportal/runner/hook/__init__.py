"""What runs inside the script's process.

`sitecustomize`, `imports`, `pythons`, `seeding` and `tf_seeds` load before the script. They import next to nothing,
since a module that is already loaded would hide the user's file of the same name. The rest loads only once the script
trains, or has imported a framework.
"""
