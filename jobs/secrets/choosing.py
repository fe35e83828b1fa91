from django.contrib.auth.base_user import AbstractBaseUser


def choose(user: AbstractBaseUser, names: list[str]) -> list[str]:
    return []
