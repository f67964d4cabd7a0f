"""Fixed words of other programs, which therefore hold no secret value. A bar or a line's end separates two phrases.

Add no single ordinary word: someone's password may be that word.
"""

import re

_KUBERNETES = """
is forbidden | not found | already exists | is invalid | exceeded quota | denied the request | failed calling webhook
admission webhook | Internal error occurred | the object has been modified | field is immutable | no endpoints available
because it is being terminated | cannot get resource | cannot list resource | cannot create resource | in the namespace
ValidatingAdmissionPolicy | with binding | denied request | certificates.cert-manager.io | no matches for kind
CrashLoopBackOff | ImagePullBackOff | ErrImagePull | CreateContainerConfigError | Insufficient cpu | Insufficient memory
"""
_NETWORK = """
dial tcp | connection refused | connection reset by peer | no such host | i/o timeout | context deadline exceeded
permission denied | access denied | Access Denied | no space left on device | no such file or directory | cannot parse
certificate signed by unknown authority | certificate has expired or is not yet valid | failed to verify certificate
bad certificate | status code | StatusCode | 400 | 401 | 403 | 404 | 429 | 500 | 502 | 503 | 504
"""
_OPERATOR = """
wrong psmdb options | reconcile users secret | failed to reconcile users | create Users secret
update users secret | get users secret | get sys users secret | create internal sys users secret | manage sys users
update internal sys users secret | check sys users data changes | update system users | create system users
undefined or not exist user name | undefined or not exist user pass | is required for unmanaged clusters
can't find credentials for role | change password for user | reconcile custom users | failed to get user secret
ensure mongo Key | create key | check pmm secrets | failed to restart container | failed to fill secret data
TLS secrets handler | Please create your TLS secret | manually or setup cert-manager correctly | check cert-manager
create ssl by cert-manager | create ssl manually | create TLS secret | create TLS internal secret | create certificate
create ca certificate | create psmdb certificate | failed to apply cert-manager certificates
failed to wait for certs | failed to wait for ca cert | update cert mangager certs | waiting for TLS secret
set controller reference: Object
set controller reference | is already owned by another Certificate controller | failed to get ssl annotations
the cert-manager mutation webhook did not mutate the dry-run CertificateRequest object | TLS must be enabled
reconcile statefulsets | reconcile StatefulSet for | reconcile replset | reconcile mongos | reconcile services
reconcile PBM | reconcile backup tasks | smart update | handleReplsetInit | handle ReplicaSetNoPrimary | add shard
failed to get mongo client | failed to get mongos connection | failed to update config members | write mongo config
no mongod containers in running state | failed to set FCV | invalid version | ping mongo | server selection error
running multiple replsets without sharding is prohibited | check and set defaults | failed to parse cron schedule
auth error | AuthenticationFailed | Authentication failed | ReplicaSetNoPrimary | unable to authenticate using mechanism
"""
_BACKUPS = """
create pbm object | create backup object | set backup config with storage | unable to get storage | get storage
get s3 credentials secret | get azure credentials secret | get gcs credentials secret | get sse credentials secret
starting deadline seconds exceeded | check for concurrent jobs | cluster not found | no SseCustomerKey specified
storage check failed with | storage is not initialized | get S3 object header | file stat | upload to S3
some of pbm-agents were lost during the backup | couldn't get response from all shards | oplog has insufficient range
AccessDenied | InvalidAccessKeyId | SignatureDoesNotMatch | NoSuchBucket | ExpiredToken | RequestTimeTooSkewed
AuthorizationFailure | ContainerNotFound | api error Forbidden
acquire backup lock | create lease | leases.coordination.k8s.io | fields check | get backup | get cluster
failed to validate restore | failed to validate backup | validate backup in metadata | validate backup in storage
get backup meta | get backup metadata from storage | check backup files | no such file | is empty | resync storage
backup is not ready | backup is in error state | reconcile logical restore | reconcile physical restore
there is no oplogs that can cover the date/time or no oplogs at all | backup's last write is later than target time
no chunks found | no chunk with the target time | unexpected EOF | invalid checksum | restore indexes | reply oplog
"""
_SUPPLIERS = """
SecretSyncedError | SecretMissing | SecretDeleted | could not get secret data from provider | could not update secret
could not delete secret | target is immutable | failed to take ownership of target secret | could not apply template
target is owned by another ExternalSecret | secret will not be created due to CreationPolicy=Merge
Secret does not exist | AccessDeniedException | ResourceNotFoundException | Vault is sealed | Error making API request
no key could decrypt secret | already exists and is not managed by SealedSecret | illegal base64 data | Decryption error
The certificate request has failed to complete and will be retried | Failed to wait for order resource
"""
PHRASES = re.split(r" \| |\n+", (_KUBERNETES + _NETWORK + _OPERATOR + _BACKUPS + _SUPPLIERS).strip())
