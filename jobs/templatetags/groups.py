from django import template

from jobs.groups import sharing

register = template.Library()
register.simple_tag(sharing.groups_of)
