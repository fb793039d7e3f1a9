import psutil


def has_ended(pid):
    """An orphan stays a zombie until it is collected, which may happen at any moment."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
