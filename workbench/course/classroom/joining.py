"""Whether this app serves a class. Every page asks, so this imports the classroom only if it does."""

from workbench.course.classroom import auth
from workbench.ui.hooks import Classroom


def classroom() -> Classroom | None:
    passes = auth.classroom_passes()
    if passes is None:
        return None
    from workbench.course.classroom.hooks_view import ClassInSession

    return ClassInSession(passes)
