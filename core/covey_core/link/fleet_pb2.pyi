from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Credential(_message.Message):
    __slots__ = ("device", "secret")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    device: str
    secret: str
    def __init__(self, device: _Optional[str] = ..., secret: _Optional[str] = ...) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ("credential", "protocol")
    CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    credential: Credential
    protocol: int
    def __init__(self, credential: _Optional[_Union[Credential, _Mapping]] = ..., protocol: _Optional[int] = ...) -> None: ...

class CheckReply(_message.Message):
    __slots__ = ("protocol", "version", "unix_time", "credential_known", "term")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    UNIX_TIME_FIELD_NUMBER: _ClassVar[int]
    CREDENTIAL_KNOWN_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    version: str
    unix_time: float
    credential_known: bool
    term: str
    def __init__(self, protocol: _Optional[int] = ..., version: _Optional[str] = ..., unix_time: _Optional[float] = ..., credential_known: bool = ..., term: _Optional[str] = ...) -> None: ...

class JoinRequest(_message.Message):
    __slots__ = ("token_id", "token_secret", "credential", "name")
    TOKEN_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_SECRET_FIELD_NUMBER: _ClassVar[int]
    CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    token_id: str
    token_secret: str
    credential: Credential
    name: str
    def __init__(self, token_id: _Optional[str] = ..., token_secret: _Optional[str] = ..., credential: _Optional[_Union[Credential, _Mapping]] = ..., name: _Optional[str] = ...) -> None: ...

class JoinReply(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("credential", "member", "offset")
    CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    credential: Credential
    member: str
    offset: int
    def __init__(self, credential: _Optional[_Union[Credential, _Mapping]] = ..., member: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class FromAgent(_message.Message):
    __slots__ = ("hello", "status", "reply")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    status: Status
    reply: Reply
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., reply: _Optional[_Union[Reply, _Mapping]] = ...) -> None: ...

class ToAgent(_message.Message):
    __slots__ = ("assign", "batch", "ping")
    ASSIGN_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    PING_FIELD_NUMBER: _ClassVar[int]
    assign: Assign
    batch: Batch
    ping: Ping
    def __init__(self, assign: _Optional[_Union[Assign, _Mapping]] = ..., batch: _Optional[_Union[Batch, _Mapping]] = ..., ping: _Optional[_Union[Ping, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol", "version", "credential", "name", "instance", "status")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    version: str
    credential: Credential
    name: str
    instance: str
    status: Status
    def __init__(self, protocol: _Optional[int] = ..., version: _Optional[str] = ..., credential: _Optional[_Union[Credential, _Mapping]] = ..., name: _Optional[str] = ..., instance: _Optional[str] = ..., status: _Optional[_Union[Status, _Mapping]] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("serial", "holdings", "cached", "hardware", "leaving", "free_memory", "slots", "workers")
    class HardwareEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    HOLDINGS_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    LEAVING_FIELD_NUMBER: _ClassVar[int]
    FREE_MEMORY_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    serial: int
    holdings: _containers.RepeatedCompositeFieldContainer[Holding]
    cached: _containers.RepeatedScalarFieldContainer[str]
    hardware: _containers.ScalarMap[str, str]
    leaving: bool
    free_memory: int
    slots: int
    workers: int
    def __init__(self, serial: _Optional[int] = ..., holdings: _Optional[_Iterable[_Union[Holding, _Mapping]]] = ..., cached: _Optional[_Iterable[str]] = ..., hardware: _Optional[_Mapping[str, str]] = ..., leaving: bool = ..., free_memory: _Optional[int] = ..., slots: _Optional[int] = ..., workers: _Optional[int] = ...) -> None: ...

class Holding(_message.Message):
    __slots__ = ("member", "phase", "received", "error", "provider", "item_ms", "chunk", "memory", "takes_files")
    class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        DOWNLOADING: _ClassVar[Holding.Phase]
        LOADING: _ClassVar[Holding.Phase]
        READY: _ClassVar[Holding.Phase]
        FAILED: _ClassVar[Holding.Phase]
    DOWNLOADING: Holding.Phase
    LOADING: Holding.Phase
    READY: Holding.Phase
    FAILED: Holding.Phase
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    ITEM_MS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    TAKES_FILES_FIELD_NUMBER: _ClassVar[int]
    member: str
    phase: Holding.Phase
    received: int
    error: str
    provider: str
    item_ms: float
    chunk: int
    memory: int
    takes_files: bool
    def __init__(self, member: _Optional[str] = ..., phase: _Optional[_Union[Holding.Phase, str]] = ..., received: _Optional[int] = ..., error: _Optional[str] = ..., provider: _Optional[str] = ..., item_ms: _Optional[float] = ..., chunk: _Optional[int] = ..., memory: _Optional[int] = ..., takes_files: bool = ...) -> None: ...

class Assign(_message.Message):
    __slots__ = ("serial", "members")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    serial: int
    members: _containers.RepeatedCompositeFieldContainer[Shipment]
    def __init__(self, serial: _Optional[int] = ..., members: _Optional[_Iterable[_Union[Shipment, _Mapping]]] = ...) -> None: ...

class Shipment(_message.Message):
    __slots__ = ("member", "name", "size", "probe", "expected", "tolerance", "largest_batch", "backbone", "backbone_size", "accelerator_tolerance", "memory", "trial", "trial_sha256")
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    LARGEST_BATCH_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_FIELD_NUMBER: _ClassVar[int]
    BACKBONE_SIZE_FIELD_NUMBER: _ClassVar[int]
    ACCELERATOR_TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    TRIAL_SHA256_FIELD_NUMBER: _ClassVar[int]
    member: str
    name: str
    size: int
    probe: Tensor
    expected: Tensor
    tolerance: float
    largest_batch: int
    backbone: str
    backbone_size: int
    accelerator_tolerance: float
    memory: int
    trial: Files
    trial_sha256: str
    def __init__(self, member: _Optional[str] = ..., name: _Optional[str] = ..., size: _Optional[int] = ..., probe: _Optional[_Union[Tensor, _Mapping]] = ..., expected: _Optional[_Union[Tensor, _Mapping]] = ..., tolerance: _Optional[float] = ..., largest_batch: _Optional[int] = ..., backbone: _Optional[str] = ..., backbone_size: _Optional[int] = ..., accelerator_tolerance: _Optional[float] = ..., memory: _Optional[int] = ..., trial: _Optional[_Union[Files, _Mapping]] = ..., trial_sha256: _Optional[str] = ...) -> None: ...

class Files(_message.Message):
    __slots__ = ("recipe", "data")
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    recipe: bytes
    data: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, recipe: _Optional[bytes] = ..., data: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Ping(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Batch(_message.Message):
    __slots__ = ("id", "member", "input", "files", "further")
    ID_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    FURTHER_FIELD_NUMBER: _ClassVar[int]
    id: int
    member: str
    input: Tensor
    files: Files
    further: _containers.RepeatedCompositeFieldContainer[Part]
    def __init__(self, id: _Optional[int] = ..., member: _Optional[str] = ..., input: _Optional[_Union[Tensor, _Mapping]] = ..., files: _Optional[_Union[Files, _Mapping]] = ..., further: _Optional[_Iterable[_Union[Part, _Mapping]]] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("member", "recipe")
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    member: str
    recipe: bytes
    def __init__(self, member: _Optional[str] = ..., recipe: _Optional[bytes] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("id", "output", "error", "run_ms", "extras", "place")
    class ExtrasEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RUN_MS_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    id: int
    output: Tensor
    error: str
    run_ms: float
    extras: _containers.MessageMap[str, Tensor]
    place: int
    def __init__(self, id: _Optional[int] = ..., output: _Optional[_Union[Tensor, _Mapping]] = ..., error: _Optional[str] = ..., run_ms: _Optional[float] = ..., extras: _Optional[_Mapping[str, Tensor]] = ..., place: _Optional[int] = ...) -> None: ...
