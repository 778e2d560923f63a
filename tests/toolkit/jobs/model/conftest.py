from support.models import faces, head, write_obj

__all__ = ["faces", "head", "write_obj"]
