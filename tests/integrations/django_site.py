"""A Django site whose token provider and hook use the ORM. It serves tenants at once."""

import sys

if "gevent" in sys.argv:
    from gevent import monkey

    monkey.patch_all()

import threading
from concurrent.futures import ThreadPoolExecutor

import django
from django.conf import settings
from django.db import connection, models

from qoder_decisions import Client, yes_no

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db", "OPTIONS": {"timeout": 60}}
settings.configure(DATABASES={"default": database})
django.setup()
request = threading.local()


class Tenant(models.Model):
    token = models.TextField()
    decision = models.TextField(default="")

    class Meta:
        app_label = "site"


class Tokens:
    def get_token(self):
        return Tenant.objects.get(pk=request.tenant).token


def audit(finish):
    Tenant.objects.filter(pk=request.tenant).update(decision=finish.decision.id)


def view(tenant):
    request.tenant = tenant
    client.create(questions=[yes_no("Is it done?")], state={"tenant": tenant})
    [own] = client.list()
    is_audited = Tenant.objects.get(pk=tenant).decision == own.id
    connection.close()
    return is_audited


with connection.schema_editor() as editor:
    editor.create_model(Tenant)
tenants = [Tenant.objects.create(token=f"token-{number}").pk for number in range(20)]
with Client(token=Tokens(), on_finish=audit) as client, ThreadPoolExecutor(20) as pool:
    print(sum(pool.map(view, tenants)), Tenant.objects.count())
